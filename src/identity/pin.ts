// How a client knows its hub, at whatever address it dials.
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { isIP } from 'node:net';
import { z } from 'zod';

/** In every certificate that a hub's own CA issues. That CA signs for nobody else, so the name need not vary. */
export const HUB_NAME = 'hub.postrider.invalid';

export const pinSchema = z.object({
  /** The only authorities to trust, as base64 DER. None: the system's. */
  ca: z.array(z.base64()),
  /** What the certificate must be for. Default: `HUB_NAME`. */
  name: z.string().optional(),
  /** The hub served loopback alone, without TLS, when it gave this out. */
  plain: z.boolean().optional(),
});
export type Pin = z.infer<typeof pinSchema>;

export interface TlsOptions {
  ca: string | undefined;
  servername: string;
  checkServerIdentity: (dialled: string, certificate: PeerCertificate) => Error | undefined;
}

export const pemOf = (base64: string, label = 'CERTIFICATE'): string =>
  `-----BEGIN ${label}-----\n${base64.replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;

export function tlsOptionsFor({ ca, name = HUB_NAME }: Pin): TlsOptions {
  return {
    ca: ca.length > 0 ? ca.map((der) => pemOf(der)).join('') : undefined,
    servername: isIP(name) ? HUB_NAME : name,
    checkServerIdentity: (_dialled, certificate) => checkServerIdentity(name, certificate),
  };
}

export const NO_TLS = 'it does not speak TLS';

/** Why a handshake failed, from OpenSSL's or Node's words. Undefined if those are about something else. */
export function tlsErrorIn(message: string): string | undefined {
  if (/wrong version number|packet length too long/.test(message)) return NO_TLS;
  if (/certificate has expired/.test(message)) return 'its certificate has expired';
  if (/certificate is not yet valid/.test(message))
    return 'its certificate is not yet valid: check the clocks';
  return /certificate|altnames/i.test(message) ? 'its certificate is not the pinned one' : undefined;
}
