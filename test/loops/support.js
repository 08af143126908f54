export const TRIANGLE = ['ann', 'ben', 'cy'];

export async function triangleIn(team, options) {
  const clients = [];
  for (const name of TRIANGLE) clients.push(await team.client(name, options));
  return clients;
}

/** Sends that many replies round the triangle, the first to `replyTo`. Returns them. */
export async function circle(clients, replyTo, count) {
  const replies = [];
  for (let at = 0; at < count; at++) {
    const { id } = await clients[at % 3].send({ to: TRIANGLE[(at + 1) % 3], body: 'Thanks!', replyTo });
    replies.push({ id, replyTo });
    replyTo = id;
  }
  return replies;
}

export async function loopsIn(client) {
  return (await client.teamStatus()).problems.filter(({ code }) => code === 'thread_loop');
}

export const idsOf = (messages) => new Set(messages.map(({ id }) => id));
