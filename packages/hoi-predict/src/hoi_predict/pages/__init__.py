"""What people look at: pages, still pictures, captions and videos of timelines and of hits."""
