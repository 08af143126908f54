// Uploads a work tree. The hub keeps earlier uploads, so only what they lack crosses the link.
import { join } from 'node:path';
import { hasReason } from '../core/errors.js';
import { assertAttachmentSize } from '../core/mail/attachment.js';
import { decodeCredential } from '../identity/credentials.js';
import { groupFrom } from '../identity/secrets.js';
import { writeDurably } from '../platform/fs/durable-files.js';
import { withScratchFolder } from '../platform/fs/scratch.js';
import { Meter } from '../platform/fs/streamed-files.js';
import { attachmentService } from '../rpc/services.js';
import { CodeSource, type Layer } from '../workspace/code-source.js';
import type { Snapshot } from '../workspace/snapshot.js';
import { uploadAll } from './attachments.js';
import type { Channel } from './transport/channel.js';
import type { Attachment, Code, TransferOptions } from './types.js';
import { ifHubKnows } from './outages.js';

const PACK_NAME = 'code.pack';

/** Returns the layers up to the first that the hub no longer has. */
async function keepOnHub(channel: Channel, layers: Layer[], signal?: AbortSignal): Promise<Layer[]> {
  const attachments = layers.map(({ pack }) => pack);
  const { ids } = await channel.call(attachmentService.CacheUploads, () => ({ attachments }), { signal });
  const gone = layers.findIndex(({ pack }) => !ids.includes(pack.id));
  return gone === -1 ? layers : layers.slice(0, gone);
}

async function uploadMissing(
  channel: Channel,
  { source, snapshot }: { source: CodeSource; snapshot: Snapshot },
  options: TransferOptions,
): Promise<{ packs: Attachment[]; uploadedBytes: number }> {
  const { signal } = options;
  const layers = await keepOnHub(channel, await source.layers(), signal);
  const packs = layers.map(({ pack }) => pack);
  const complete = layers.findIndex((layer) => layer.snapshot === snapshot.snapshot);
  if (complete !== -1) return { packs: packs.slice(0, complete + 1), uploadedBytes: 0 };
  const attachmentBytes = await channel.limits.attachmentBytes(signal);
  const [pack] = (await withScratchFolder(async (scratch) => {
    const path = join(scratch, PACK_NAME);
    const check = (bytes: number): void => assertAttachmentSize(PACK_NAME, bytes, { attachmentBytes });
    await writeDurably(path, new Meter().pass(source.pack(snapshot, layers), check));
    return uploadAll(channel, { attachments: [path] }, options);
  })) as [Attachment];
  const layer = { head: snapshot.head, snapshot: snapshot.snapshot, pack };
  if (await source.remember(layers, layer)) await keepOnHub(channel, [layer], signal);
  return { packs: [...packs, pack], uploadedBytes: pack.bytes };
}

/** Uploads the folder's work tree, and makes the call that names it. */
export async function withCodeFrom<T>(
  channel: Channel,
  folder: string,
  options: TransferOptions,
  call: (code: Code) => Promise<T>,
): Promise<T> {
  const { signal, onCodeSent } = options;
  const { team, pin, address } = decodeCredential('token', channel.options.token);
  const source = await CodeSource.at(folder, groupFrom(team, JSON.stringify(pin ?? address)), signal);
  const snapshot = await source.snapshot(await channel.limits.attachmentBytes(signal));
  async function send(): Promise<T> {
    const { packs, uploadedBytes } = await uploadMissing(channel, { source, snapshot }, options);
    const code = {
      head: snapshot.head,
      snapshot: snapshot.snapshot,
      packs,
      outsideKey: options.codeMayChange,
    };
    const result = await call(code);
    onCodeSent?.({ ...snapshot, uploadedBytes });
    return result;
  }
  // A hub that is short of room may drop an earlier upload at any time.
  const sent = send().catch((error: unknown) =>
    hasReason(error, 'upload_gone') ? send() : Promise.reject(error as Error),
  );
  return ifHubKnows('carry code', sent);
}
