"""The language of a published score. A formula becomes steps from a fixed list, and is never run as code."""
