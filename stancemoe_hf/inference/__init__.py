"""Running a trained model: devices, batching, bulk files, explanations and export."""
