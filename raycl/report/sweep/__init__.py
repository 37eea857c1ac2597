"""The report of any sweep. `assembly.build` puts its tables, paired differences and figures together."""
