// By default a module's id depends on the checkout's folder, and the bundle could not be compared with its source.
module.exports = { optimization: { moduleIds: "named" } };
