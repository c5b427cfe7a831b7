SELECT id FROM members
