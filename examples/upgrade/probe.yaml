# What the shop's second version must do. Each run refunds two cents.
cases:
  - tool: shop__create_refund
    arguments: {order_id: order-2, amount: 1, reason_code: late, dry_run: false}
    read_back:
      tool: shop__get_order
      arguments: {order_id: order-2}
      compare: result.refundable
    malformed:
      - {amount: 0.5}
      - {reason_code: boredom}
    missing: [order_id]
    dry_run: {dry_run: true}
    key: request_id
    outcomes:
      - {with: {amount: 999999}, outcome: failed, says: cannot be refunded}
