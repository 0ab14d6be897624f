"""Writers. Each knows the record types, and no experiment."""
