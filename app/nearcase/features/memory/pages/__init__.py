"""The console's pages for uploads, versions and single samples."""
