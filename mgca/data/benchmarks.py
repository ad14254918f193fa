"""The download addresses, checksums and folder layouts of the paper's two benchmarks."""

from dataclasses import dataclass
from pathlib import Path

VIDEOS, CLIP_FEATURES = "videos", "clip_features"
AUTHORS_SPLITS = "data/ov_data/zs_data"
_SPLITS = (
    "https://raw.githubusercontent.com/zhenyingfang/MGCA-Net/a43f1d0044b5d85125e40fd4c58a9c9fbbcbae41"
    f"/{AUTHORS_SPLITS}"
)
_DRIVE = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"


@dataclass(frozen=True)
class Benchmark:
    name: str
    archive: str  # This is ActionFormer's release. It holds one folder, which is named like the archive.
    archive_url: str
    archive_md5: str
    annotations: str  # the path inside that folder, and inside the dataset's folder
    features: str
    opentad: str  # the folder in OpenTAD's data/, whose layout the authors' code uses
    opentad_annotations: str
    opentad_features: str  # These have the same encoder and clock as ActionFormer's.
    opentad_videos: str
    splits_folder: str  # the dataset's name in the authors' repository
    splits_url: str  # a template with {folder}, such as split75, and {file}
    splits_sha256: str  # the hash of the twenty files joined: ratio 75 and then 50, splits 0 to 9
    videos: str  # where to get the videos
    clip_features: str  # where to get precomputed CLIP features

    @property
    def clip_files_option(self) -> str:
        """Return the DVC option that reads CLIP's image features from files."""
        return f"-S datasets.{self.name}.features.image=files"

    def manual_steps(self, root: Path) -> str:
        return (
            "CLIP's image features cannot be downloaded by a program. Either\n"
            f"  put the videos in {root / VIDEOS} ({self.videos}); or\n"
            f"  put precomputed ViT-B/16 features in {root / CLIP_FEATURES}, a file for each video "
            f"({self.clip_features}), and run with {self.clip_files_option}."
        )

    def advice(self, root: Path) -> str:
        """Tell the user how to get the benchmark's files."""
        command = f"`mgca download {self.name}` gets the annotations, the splits and the video features."
        if (root / CLIP_FEATURES).is_dir():
            return f"{command}\nWith {self.clip_files_option}, {root / CLIP_FEATURES} replaces the videos."
        return f"{command}\n{self.manual_steps(root)}"


BENCHMARKS = {
    "thumos14": Benchmark(
        name="thumos14",
        archive="thumos.tar.gz",
        archive_url=_DRIVE.format("1zt2eoldshf99vJMDuu8jqxda55dCyhZP"),
        archive_md5="375f76ffbf7447af1035e694971ec9b2",
        annotations="annotations/thumos14.json",
        features="i3d_features",
        opentad="thumos-14",
        opentad_annotations="annotations/thumos_14_anno.json",
        opentad_features="features/i3d_actionformer_stride4_thumos",
        opentad_videos="raw_data/video",
        splits_folder="THUMOS14",
        splits_url=_SPLITS + "/{folder}/THUMOS14/{file}",
        splits_sha256="c0bd33c77b873c2594d8f749cd12d3eb7be59a37d2d23ab8d8278536676d19ec",
        videos="the validation and test videos, from crcv.ucf.edu/THUMOS14/download.html",
        clip_features="linked from github.com/zhenyingfang/MGCA-Net and github.com/sauradip/STALE",
    ),
    "activitynet": Benchmark(
        name="activitynet",
        archive="anet_1.3.tar.gz",
        archive_url=_DRIVE.format("1VW8px1Nz9A17i0wMVUfxh6YsPCLVqL-S"),
        archive_md5="c415f50120b9425ee1ede9ac3ce11203",
        annotations="annotations/anet1.3_tsp_filtered.json",
        features="tsp_features",
        opentad="activitynet-1.3",
        opentad_annotations="annotations/activity_net.v1-3.min.json",
        opentad_features="features/anet_tsp_npy_unresize",
        opentad_videos="raw_data/Anet_videos_15fps_short256",
        splits_folder="ActivityNet",
        splits_url=_SPLITS + "/{folder}/ActivityNet/{file}",
        splits_sha256="0f30157f90d222f7f4688ff5adb5a808ee9e5b8ca713e523f02d3a3fce1fbe91",
        videos="by the request form on ActivityNet's site",
        clip_features="linked from github.com/sauradip/STALE",
    ),
}
