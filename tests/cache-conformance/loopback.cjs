// Loaded before the suite's origin, which would listen on every interface.

const { Server } = require('node:net')

const listen = Server.prototype.listen

/**
 * @this {import('node:net').Server}
 * @param {any} port
 */
Server.prototype.listen = function (port) {
  return listen.call(this, { port: Number(port), host: '127.0.0.1' })
}
