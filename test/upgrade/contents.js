// Large bodies and attached files, each of which says what it is and shows whether it is whole.
import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { numbered } from '../support/wait.js';

/** Over 512 KiB, so that it travels in the object store. */
export const large = (label) => `${label}\n${numbered(60_000, `${label.length} 語`).join()}`;

/** Short enough for a failure to be read. A large text that is whole is given as `<label> (large)`. */
export function inShort(text) {
  const [label] = text.split('\n', 1);
  if (text === large(label)) return `${label} (large)`;
  return text.length < 200
    ? text
    : `${text.slice(0, 50)}... ${createHash('sha256').update(text).digest('hex')}`;
}

/** Returns its path. */
export function writeAttachment(folder, label) {
  const path = join(folder, `${label.replace(/\W+/g, '-')}.txt`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(path, large(label));
  return path;
}

const described = (body, paths) =>
  [body, ...paths.map((path) => readFileSync(path, 'utf8'))].map(inShort).join(' with ');

/** Each message in a plain inbox, as `<body>` or `<body> with <attachment>`. */
export const contentsOf = (mailbox) =>
  mailbox.inbox().map(({ body, attachments = [] }) =>
    described(
      body,
      attachments.map((path) => mailbox.path(path)),
    ),
  );

/** The same for a message or a task's subject at a gateway. */
export async function downloaded(client, { body, subject, attachments = [] }, folder) {
  const paths = attachments.map(() => join(folder, randomUUID()));
  for (const [index, attachment] of attachments.entries()) await client.download(attachment, paths[index]);
  return described(body ?? subject, paths);
}

/** Takes all that waits for a token's agent. */
export async function takeWaiting(client, folder) {
  const taken = [];
  for await (const message of client.receive({ follow: false })) {
    taken.push(await downloaded(client, message, folder));
    await message.ack();
  }
  return taken;
}
