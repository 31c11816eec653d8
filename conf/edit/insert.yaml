name: insert
