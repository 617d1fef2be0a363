// Loaded before the suite's origin, which would listen on every interface.

const { Server } = require('node:net')

const listen = Server.prototype.listen

/**
 * @this {import('node:net').Server}
 * @param {any} port
 */
Server.prototype.listen = function (port) {
  // The suite pauses for about as long as Node keeps an idle connection, which could then close
  // under a request.
  Object.assign(this, { keepAliveTimeout: 0 })
  return listen.call(this, { port: Number(port), host: '127.0.0.1' })
}
