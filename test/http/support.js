import { execFile } from 'node:child_process';

/** With no proxy and nothing else of this machine's environment. */
export function run(program, args, { env, input, ...options } = {}) {
  return new Promise((resolve) => {
    const all = {
      env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
      maxBuffer: 2 ** 28,
      ...options,
    };
    execFile(program, args, all, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    )
      .stdin.on('error', () => undefined)
      .end(input);
  });
}

/** Returns a function that posts a text, or a value as JSON. */
export function poster(address, token) {
  return async (method, body = {}, { headers, ...options } = {}) => {
    const response = await fetch(`http://${address}/postrider.v1.${method}`, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      },
      body: typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      ...options,
    });
    const reason = response.headers.get('postrider-reason');
    return { status: response.status, ...(reason && { reason }), ...(await response.json()) };
  };
}
