"""A site's memory: uploads, its versions, and its samples one by one."""
