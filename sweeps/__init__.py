"""The distributed sweep: grid -> plan -> execute -> record."""
