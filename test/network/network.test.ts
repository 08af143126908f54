import { expect, test } from 'vitest';
import { chooseNetwork } from '../../dist/hub/node/network.js';
import { directRoutes } from '../../dist/dialing/routes.js';
import { proxyFor } from '../../dist/platform/net/proxy.js';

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
  [{ url: 'hub.example' }, '--url must be'],
  [{ url: 'wss://hub.example' }, '--url must be'],
  [{ url: 'https://me:secret@hub.example' }, '--url must be'],
  [{ url: 'https://hub.example/?a=1' }, '--url must be'],
  [{ url: 'https://hub.example', tls: false }, 'TLS can be off only'],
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
    'http://127.0.0.1:1',
  ];
  const inTheClear = (pin) =>
    directRoutes(addresses, pin).flatMap(({ address, tls }) => (tls ? [] : [address]));
  expect(inTheClear({ ca: [], plain: true })).toEqual(['127.0.0.1:1', '[::1]:1']);
  expect(inTheClear({ ca: [] })).toEqual([]);
});

test('--url is remembered until it is emptied, and turns TLS on', async () => {
  const { record } = await chooseNetwork({ url: 'HTTPS://Hub.example:443/agents/' });
  expect(await chooseNetwork({}, record)).toMatchObject({
    needsTls: true,
    record: { url: 'https://hub.example/agents' },
  });
  expect((await chooseNetwork({ url: '' }, record)).record.url).toBeUndefined();
});

test.each([
  ['hub.example', 'example', false],
  ['hub.example', '.example', false],
  ['example', '.example', false],
  ['hub.example.', 'other, HUB.Example', false],
  ['hub.example', '*', false],
  ['hub.example', 'ample', true],
  ['hub.example', '*.example', true],
  ['hub.example', 'other,*', true],
  ['hub.example', 'hub.example:4723', true],
  ['192.0.2.7', '192.0.2.0/24', false],
  ['192.0.2.7', '192.0.2.7', false],
  ['192.0.2.7', '2.7,192.0.3.0/24,192.0.2.0/99,example', true],
  ['2001:db8::7', '2001:db8::/32', false],
  ['2001:db8::7', '2001:db8::8,192.0.2.0/24', true],
  ['localhost', '', false],
  ['127.0.0.2', '', false],
  ['::1', '', false],
])('%s with NO_PROXY=%s uses the proxy: %s', (host, NO_PROXY, isProxied) =>
  expect(proxyFor(host, { env: { HTTPS_PROXY: 'proxy:3128', NO_PROXY } }) !== undefined).toBe(isProxied),
);

test.each([
  [{ HTTPS_PROXY: 'proxy' }, { host: 'proxy', port: 1080, usesTls: false }],
  [{ HTTPS_PROXY: 'http://proxy:80/' }, { host: 'proxy', port: 80, usesTls: false }],
  [{ ALL_PROXY: 'https://[2001:db8::1]' }, { host: '2001:db8::1', port: 443, usesTls: true }],
  [
    { https_proxy: 'lower:1', HTTPS_PROXY: 'upper:1' },
    { host: 'lower', port: 1, usesTls: false },
  ],
  [
    { https_proxy: '', HTTPS_PROXY: 'me:p%40ss%@upper:1' },
    { host: 'upper', port: 1, usesTls: false, authorization: `Basic ${btoa('me:p@ss%')}` },
  ],
  [{ http_proxy: 'proxy:1', HTTP_PROXY: 'proxy:1' }, undefined],
  [{ ALL_PROXY: 'socks5://me:secret@proxy' }, 'ALL_PROXY names a proxy that is neither http:// nor https://'],
  [{ HTTPS_PROXY: 'http://me:secret@proxy:port' }, 'HTTPS_PROXY is not the URL of a proxy'],
])('the proxy of %j', (env, proxy) => expect(proxyFor('hub.example', { env })).toEqual(proxy));
