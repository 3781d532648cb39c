"""What runs a native export. The export carries these modules with those that they import."""
