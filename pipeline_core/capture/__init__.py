"""Navigation: tracking, guidance, comparing visits and harvesting video."""
