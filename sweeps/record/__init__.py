"""The record of a sweep: MLflow, tables and figures."""
