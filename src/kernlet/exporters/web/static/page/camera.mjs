// The camera. Only `watchCamera` holds the stream, and it cannot end without turning it off.

import { drawnPixels } from "./decoding.mjs";

/** Hands over one frame after another, until the signal is aborted. */
export async function watchCamera(signal, onStart, onFrame) {
  if (!navigator.mediaDevices) throw new Error("A page can use the camera only over https, or on localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: true });
  const turnOff = () => stream.getTracks().forEach((track) => track.stop());
  signal.addEventListener("abort", turnOff); // at once, as a hidden page gets no more frames
  try {
    signal.throwIfAborted();
    onStart();
    const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
    await video.play();
    while (!signal.aborted) {
      if (!stream.active) throw new Error("The camera was disconnected.");
      if (video.videoWidth) await onFrame(drawnPixels(video, video.videoWidth, video.videoHeight));
      await new Promise(requestAnimationFrame);
    }
  } finally {
    turnOff();
  }
}
