name: typo
