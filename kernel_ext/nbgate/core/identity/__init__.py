"""Who signed something: SSH signatures, and the people whose keys count."""
