"""What is known of a plan besides its review: reports, policies' results, and automatic and emergency approvals."""
