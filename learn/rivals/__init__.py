"""The methods that VCL-PL is compared with."""
