"""Find where a street photo was taken in an aerial image or map."""
