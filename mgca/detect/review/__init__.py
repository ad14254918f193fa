"""The web page on which a user corrects detections and saves them as annotations."""
