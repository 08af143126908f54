import { stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { bundleNameOf } from '../core/mail/attachment.js';
import { HOUR } from '../core/text/duration.js';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { quoted } from '../core/text/text.js';
import { Repository } from '../workspace/repository.js';
import { writeDurably } from '../platform/fs/durable-files.js';
import { chunksOf, Meter, verified } from '../platform/fs/streamed-files.js';
import type { DownloadResponse__Output as DownloadResponse } from '../rpc/generated/postrider/v1/DownloadResponse.js';
import { attachmentService } from '../rpc/services.js';
import type { Channel } from './transport/channel.js';
import type { Task } from './tasks/task-types.js';
import type { Attached, Attaching, Attachment, CallOptions, TransferOptions } from './types.js';
import { withScratchFolder } from '../platform/fs/scratch.js';

export function attachedFromWire({ attachments, commit }: Required<Attached>): Attached {
  return { ...(attachments.length > 0 && { attachments }), ...(commit && { commit }) };
}

export async function uploadAll(
  channel: Channel,
  { attachments = [] }: Attaching,
  options: TransferOptions,
): Promise<Attachment[]> {
  const files = [];
  // All are checked first, so that a wrong path or size costs no upload.
  for (const given of attachments) {
    const { path, name } = typeof given === 'string' ? { path: given, name: basename(given) } : given;
    const stats = await stat(path).catch((cause: unknown) => {
      throw new PostriderError('invalid', `Cannot attach ${quoted(path)}: ${messageOf(cause)}`, { cause });
    });
    if (!stats.isFile())
      throw new PostriderError('invalid', `Cannot attach ${quoted(path)}: it is not a regular file`);
    await channel.limits.checkAttachment(name, stats.size, options.signal);
    files.push({ path, name, totalBytes: stats.size });
  }
  const uploaded: Attachment[] = [];
  for (const file of files) uploaded.push(await upload(channel, file, options));
  return uploaded;
}

function upload(
  channel: Channel,
  { path, name, totalBytes }: { path: string; name: string; totalBytes: number },
  { signal, onProgress }: TransferOptions,
): Promise<Attachment> {
  return channel.retrying(signal, async (attempt) => {
    const meter = new Meter();
    async function* requests() {
      yield { name };
      for await (const chunk of meter.pass(chunksOf(path, { follow: true }), (bytes) =>
        onProgress?.({ name, bytes, totalBytes }),
      ))
        yield { chunk };
    }
    const { attachment } = await channel.upload(attachmentService.Upload, requests(), attempt);
    if (attachment?.sha256 !== meter.result().sha256)
      throw new PostriderError('unreachable', `${quoted(name)} did not arrive whole`);
    return attachment;
  });
}

export function download(
  channel: Channel,
  attachment: Attachment,
  path: string,
  { signal, onProgress }: TransferOptions,
): Promise<void> {
  const { id, name, bytes: totalBytes } = attachment;
  return channel.retrying(signal, async (attempt) => {
    async function* chunks(): AsyncGenerator<Uint8Array> {
      const stream = await channel.stream(attachmentService.Download, { id }, attempt);
      for await (const { chunk } of stream as AsyncIterable<DownloadResponse>) yield chunk;
    }
    await writeDurably(
      path,
      verified(chunks(), attachment, (bytes) => onProgress?.({ name, bytes, totalBytes })),
    ).catch((error: unknown) => {
      if (!hasCode(error, 'not_found')) throw error;
      throw new PostriderError('not_found', `The attachment ${quoted(name)} is no longer on the hub`);
    });
  });
}

export async function fetchCommit(
  channel: Channel,
  task: Task,
  folder: string,
  { signal }: CallOptions,
): Promise<void> {
  const { id: taskId, commit, attachments } = task;
  if (!commit) return;
  const repository = await Repository.at(folder);
  if (!repository)
    throw new PostriderError(
      'invalid',
      `The task comes with commit ${commit}, and ${folder} is not in a git repository`,
    );
  const thin = attachments?.find(({ name }) => name === bundleNameOf(commit));
  await withScratchFolder((scratch) => {
    async function saved(bundle: Attachment | null): Promise<string> {
      const path = join(scratch, 'bundle');
      if (bundle) await download(channel, bundle, path, { signal });
      return path;
    }
    return repository.receive(commit, {
      thin: async () => thin && saved(thin),
      async wide(lacking) {
        const options = { signal, workMs: HOUR };
        const wide = await channel.call(
          attachmentService.WidenBundle,
          () => ({ taskId, ...lacking }),
          options,
        );
        return saved(wide.attachment);
      },
    });
  });
}
