from benchmarks.__main__ import main


def test_a_tiny_row_is_timed(capsys):
    main(["--rows", "score", "--scale", "0.01", "--rounds", "1"])
    title, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert title == "score × 0.01"
    assert len(figures) == 3
    assert all(float(figure) > 0 for figure in figures)
