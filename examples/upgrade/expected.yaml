# The differences that `replay` is meant to find.
- tool: shop__create_refund
  cause: migrated from 1.0 to 2.0
  owner: payments
  reason: Version 2 takes the amount in cents, and must be told that a refund is no dry run.
