"""Web pages for clinicians and stewards."""
