# Toolkeeper in front of a small shop. `make demo` runs a copy of this file.
# To try it by hand, activate the virtual environment (`. .venv/bin/activate`), then:
#
#   export TOOLKEEPER_CONFIG=examples/toolkeeper.yaml       # or give each command --config
#   toolkeeper tools --why
#   toolkeeper call shop__get_order '{"order_id": "order-1"}'
#   toolkeeper call shop__get_order '{"order_id": "order-3"}'
#   toolkeeper call shop__create_refund '{"order_id": "order-1", "amount": 20, "reason": "damaged"}'
#   toolkeeper log
#
# Delete examples/state to start again.

state_dir: state                    # relative paths start at this file's folder
telemetry: {file: state/spans.jsonl}
shortlist: {semantic: false}        # so few tools need no model, and the demo downloads none

# Who is calling. For the other tenant's view: {id: analyst-1, tenant: backoffice, scopes: [data.export]}
principal: {id: customer-1, tenant: storefront, scopes: [order.read, refund.create]}

servers:
  shop:
    command: ${SHOP_PYTHON:-python}
    args: [-m, shop.orders]
  helpdesk:
    command: ${SHOP_PYTHON:-python}
    args: [-m, shop.helpdesk]

# A tenant sees only what it is allowed. To its model, any other tool does not exist.
tenants:
  storefront:
    allow: ["shop__*", "helpdesk__*"]
    deny: [shop__find_refund]       # Toolkeeper calls this one itself, to reconcile
    max_data_class: internal        # which hides the exports
  backoffice:
    allow: ["shop__export_*"]
    max_data_class: confidential

tools:
  shop__list_orders:
    tags: [订单, 列表]               # the shop describes its tools in English; tags let Chinese queries find them
    requires: [order.read]
    inject: {user_id: principal.id} # Toolkeeper fills it in; the model can neither see nor send it

  shop__get_order:
    tags: [订单, 状态]
    requires: [order.read]
    facts:                          # looked up for the rules below; the model never sees the result
      order: {tool: shop__get_order, args: {order_id: args.order_id}}

  shop__create_refund:
    tags: [退款]
    requires: [refund.create]
    description: Refund money on an order. Not for a complaint alone.
    schema: {properties: {amount: {exclusiveMinimum: 0}}}   # holds beside the server's own schema
    inject: {user_id: principal.id, request_id: call.key}
    facts:                          # looked up again after the person has confirmed
      order: {tool: shop__get_order, args: {order_id: args.order_id}}
    # If the answer is lost, the shop is asked about that key. To see it happen, create the file
    # examples/state/crash-after-refund (or crash-before-refund), and send a refund twice.
    reconcile:
      tool: shop__find_refund
      args: {request_id: call.key}
      succeeded: result.found
      failed: "!result.found"

  shop__find_refund:
    inject: {user_id: principal.id}

  shop__export_*:
    requires: [data.export]
    data_class: confidential

  helpdesk__*:
    inject: {user_id: principal.id}

  helpdesk__open_ticket: {tags: [工单, 投诉, 客服]}
  helpdesk__list_tickets: {tags: [工单, 列表]}
  shop__export_customers: {tags: [导出, 客户]}
  shop__export_orders: {tags: [导出, 订单]}

# Deny beats confirm beats allow. Where no rule matches, a read runs and a write waits for a person.
rules:
  - id: own-order-only
    tools: [shop__get_order, shop__create_refund]
    when: facts.order.customer_id != principal.id
    effect: deny
    code: not_your_order
    message: That order belongs to another customer.

  - id: refund-within-balance
    tools: [shop__create_refund]
    when: args.amount > facts.order.refundable
    effect: deny
    code: amount_exceeds_balance
    action: ask_user
    message: The refund is more than what is left on the order.

  - id: refunds-need-consent
    tools: [shop__create_refund]
    effect: confirm
    message: A refund moves money.

  - id: tickets-are-harmless
    tools: [helpdesk__open_ticket]
    effect: allow
