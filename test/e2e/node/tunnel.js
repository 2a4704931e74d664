// Usage: node tunnel.js ADDRESS PORT API_SOCKET NODE_SOCKET
// Runs in the node's network, which two Unix sockets alone connect to the control plane. What arrives at ADDRESS:PORT
// goes out to API_SOCKET. On NODE_SOCKET, the API server asks for connections to webhooks and to the kubelet.
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { splice } from './splice.js';

const [address, port, apiSocket, nodeSocket] = process.argv.slice(2);

createServer({ noDelay: true }, (client) => splice(client, connect(apiSocket))).listen(Number(port), address);

createHttpServer()
  .on('connect', (request, client) => {
    const [host, port] = request.url.split(':');
    const server = connect({ host, port: Number(port), noDelay: true }, () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    splice(client, server);
  })
  .listen(nodeSocket);
