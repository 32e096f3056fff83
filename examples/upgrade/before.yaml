# The shop before its upgrade. docs/contracts.md walks through these files.
state_dir: state
principal: {id: customer-1}
contracts: {pins: pins.json}

servers:
  shop:
    command: ${SHOP_PYTHON:-python}
    args: [-m, "${SHOP:-shop.orders}"]
    sandbox: true                   # a scratch database, so `probe` may write to it

tools:
  shop__create_refund:
    version: "1.0"
    inject: {user_id: principal.id, request_id: call.key}

rules:
  - {id: refund-limit, tools: [shop__create_refund], when: args.amount > 50, effect: deny}
  - {id: small-refunds, tools: [shop__create_refund], effect: allow}
