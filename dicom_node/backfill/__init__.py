"""Works through a PACS's past studies: find them, then fetch them as the node has room."""
