# Only other services may reshape.
consumers:reshape: [service]
