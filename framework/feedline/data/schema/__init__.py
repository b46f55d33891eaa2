"""What records hold: as their source states it, or as their first records show it."""
