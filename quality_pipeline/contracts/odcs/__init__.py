"""The Open Data Contract Standard, version 3: read as a contract's keys, and written from them."""

# What the standard has no words for is kept under these names: a rule as a custom check, a setting as a property.
ENGINE = "quality-pipeline"
SETTINGS = "qualityPipeline"
