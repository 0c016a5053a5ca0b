"""The study's report for people to read: its words, its drawings and its pages."""
