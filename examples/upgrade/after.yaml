# before.yaml, fitted to the shop's second version: a migration, and the limit in cents.
state_dir: state
principal: {id: customer-1}
contracts: {pins: pins.json}

servers:
  shop:
    command: ${SHOP_PYTHON:-python}
    args: [-m, "${SHOP:-shop.orders_v2}"]
    sandbox: true

tools:
  shop__create_refund:
    version: "2.0"
    inject: {user_id: principal.id, request_id: call.key}
    migrations:
      - from: "1.0"
        rename: {reason: reason_code}
        set:
          amount: int(double(args.amount) * 100.0 + 0.5)
          dry_run: "has(args.dry_run) ? args.dry_run : false"

rules:
  - {id: refund-limit, tools: [shop__create_refund], when: args.amount > 5000, effect: deny}
  - {id: small-refunds, tools: [shop__create_refund], effect: allow}
