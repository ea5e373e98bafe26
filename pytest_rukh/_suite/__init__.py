"""A suite file, validated once and then frozen."""
