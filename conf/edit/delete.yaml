name: delete
