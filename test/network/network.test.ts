import { expect, test } from 'vitest';
import { chooseNetwork } from '../../dist/hub/node/network.js';
import { routesTo } from '../../dist/identity/pin.js';

test.each([
  ['hub.example', 'hub.example:4723', 'hub.example:4722'],
  ['192.0.2.7:14723,nats=14722', '192.0.2.7:14723', '192.0.2.7:14722'],
  ['2001:db8::7', '[2001:db8::7]:4723', '[2001:db8::7]:4722'],
  ['[2001:db8::7]:443, nats=[2001:db8::8]', '[2001:db8::7]:443', '[2001:db8::8]:4722'],
  ['hub.example,nats=nats.example:443', 'hub.example:4723', 'nats.example:443'],
])('--advertise %s is understood and remembered, and turns TLS on', async (text, grpc, nats) => {
  const { record } = await chooseNetwork({ advertise: [text] });
  const network = await chooseNetwork({}, record);
  expect(network.advertised).toMatchObject({ grpc: [grpc], nats: [nats] });
  expect(network.needsTls).toBe(true);
});

test.each([
  '0.0.0.0',
  '::',
  '4723',
  'https://hub.example',
  'hub:0',
  'hub:70000',
  'hub,mqtt=1',
  '10.0.0.256',
  'fe80::1%eth0',
])('--advertise %s is refused with an example', (text) =>
  expect(chooseNetwork({ advertise: [text] })).rejects.toThrow('as in hub.example:14723,nats=14722'),
);

test.each([
  [{ listen: '4723' }, '--listen cannot be'],
  [{ externalServer: 'nats:4222' }, '--external-server cannot be'],
  [{ tlsCert: 'cert.pem' }, 'go together'],
  [{ tlsCa: 'ca.pem' }, '--tls-ca needs --tls-cert'],
  [{ listen: '0.0.0.0', tls: false }, 'TLS can be off only'],
])('%j is refused', (wanted, cause) => expect(chooseNetwork(wanted)).rejects.toThrow(cause));

test('a hub that goes back to loopback keeps TLS until it is told otherwise', async () => {
  const { record } = await chooseNetwork({ listen: '192.0.2.7' });
  expect((await chooseNetwork({ listen: '127.0.0.1' }, record)).needsTls).toBe(true);
  expect((await chooseNetwork({ listen: '127.0.0.1', tls: false }, record)).needsTls).toBe(false);
});

test('a server on another machine listens on an address of that machine', async () => {
  const network = await chooseNetwork({ listen: '192.0.2.7', externalServer: '192.0.2.8' });
  expect([network.listening('grpc'), network.listening('nats')]).toEqual([
    '192.0.2.7:4723',
    '192.0.2.8:4722',
  ]);
});

test('only loopback is ever dialled in the clear, and only for a hub that had no TLS', () => {
  const addresses = [
    '192.0.2.7:1',
    '127.0.0.1:1',
    '127.example:1',
    'localhost.example:1',
    '[::1]:1',
    '[::]:1',
  ];
  const inTheClear = (pin) => routesTo(addresses, pin).flatMap(({ address, tls }) => (tls ? [] : [address]));
  expect(inTheClear({ ca: [], plain: true })).toEqual(['127.0.0.1:1', '[::1]:1']);
  expect(inTheClear({ ca: [] })).toEqual([]);
});
