# Any caller may do all that the Placement API offers.
providers:read: ["*"]
providers:write: ["*"]
candidates:read: ["*"]
consumers:read: ["*"]
consumers:claim: ["*"]
consumers:reshape: ["*"]
consumers:release: ["*"]
usage:read: ["*"]
