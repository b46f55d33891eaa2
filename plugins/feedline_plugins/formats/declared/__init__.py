"""Fields that a config declares. The formats `example` and `od_api` both read them."""
