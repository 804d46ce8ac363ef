import { findFreePort, Server } from '../support/processes.ts';
import { Client } from './client.ts';
import { Timings } from './measure.ts';

const BARE_SERVER = `
  const [port, bytes] = process.argv.slice(1).map(Number);
  const body = Buffer.alloc(bytes, 'x');
  require('node:http')
    .createServer((request, response) => request.resume().on('end', () => response.end(body)))
    .listen(port, '127.0.0.1');`;

/** Runs `callback` against a bare node:http server that responds to every request with a constant body of `bytes`. */
export async function withBareServer<T>(bytes: number, callback: (client: Client) => Promise<T>): Promise<T> {
  const port = await findFreePort();
  const server = new Server(`http://127.0.0.1:${port}`, process.execPath, [
    '-e',
    BARE_SERVER,
    String(port),
    String(bytes),
  ]);
  const client = new Client(server.url);
  await server.ready(() => client.send('GET', '/'));
  return callback(client).finally(() => client.close().then(() => server.stop()));
}

export function measureBaselineMs(bytes: number): Promise<number> {
  return withBareServer(bytes, async (client) => {
    const timings = new Timings();
    while (timings.count < 300) await timings.measure(() => client.send('GET', '/'));
    return timings.median;
  });
}
