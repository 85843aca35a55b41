// Files, on their way from the user's disk to a draft, and as they are shown.

import { h, icon } from "./dom.js";
import { fileName } from "./wording.js";

/** A draft may take 16 MiB, and base64 adds a third. */
export const LARGEST_FILE = 12 * 1000 * 1000;
const RASTER = /^image\/(png|jpeg|gif|webp|avif)$/;

/** @param {File} file */
export function readAttachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ uri: reader.result, name: file.name, media_type: file.type || null });
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

/** A URI is whatever its author wrote, so it is followed only if it holds the file or names one that this server stores. */
export function attachmentView(attachment, ...controls) {
  const { uri, media_type } = attachment, name = fileName(attachment), base = new URL(".", location.href).pathname;
  const stored = uri.startsWith(base) && /^sessions\/[^/]+\/messages\/[^/]+\/attachments\/\d+(\?|$)/.test(uri.slice(base.length));
  const held = stored || uri.startsWith("data:");
  const picture = held && RASTER.test(media_type ?? "") ? h("img", { src: uri, alt: "" }) : icon("clip");
  const label = held ? h("a", { href: uri, download: attachment.name ?? "" }, name) : h("span", {}, name);
  return h("span.file", {}, picture, label, controls);
}
