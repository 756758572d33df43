"""Following targets through video, and harvesting its frames."""
