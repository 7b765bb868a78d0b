"""What users pass, as blocks of rows with known columns that a job can be run over."""
