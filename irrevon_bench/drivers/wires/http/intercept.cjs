// Node's own clients ignore the proxy variables, so their connections to the named hosts are redirected here.
const net = require("node:net");

const { hosts, port, tlsPort } = JSON.parse(process.env.IRREVON_INTERCEPT);
const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...given) {
  const list = Array.isArray(given[0]) ? given[0] : given;
  if (hosts.includes(list[0]?.host?.toLowerCase())) {
    list[0] = { ...list[0], host: "127.0.0.1", port: this.encrypted ? tlsPort : port };
  }
  return connect.apply(this, given);
};
