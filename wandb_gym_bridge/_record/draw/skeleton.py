"""Compiles a model that has the ids and the sizes of one from another release of MuJoCo."""

from typing import Any

import mujoco
import numpy as np


class Skeleton:
    """`arrays` and `names` are those of the other model."""

    def __init__(self, arrays: dict[str, Any], names: bytes) -> None:
        self._arrays = arrays
        self._names = names
        self._spec = mujoco.MjSpec()

    def compiled(self) -> Any:
        self._add_bodies()
        self._add_textures()
        self._add_meshes()
        self._add_tendons()
        return self._spec.compile()

    def _get(self, name: str) -> list[Any]:
        """The index leaves out empty arrays."""
        return self._arrays[name].tolist() if name in self._arrays else []

    def _name(self, kind: str, number: int) -> str:
        start = int(self._arrays[f"name_{kind}adr"][number])
        name = self._names[start : self._names.index(b"\0", start)]
        return name.decode(errors="replace") or f"#{number}"

    def _add_bodies(self) -> None:
        """Ids follow the order of the tree, so adding them in the order of their ids keeps it."""
        bodies = [self._spec.worldbody]
        for number, parent in list(enumerate(self._get("body_parentid")))[1:]:
            body = bodies[parent].add_body(name=self._name("body", number))
            body.mocap = bool(self._arrays["body_mocapid"][number] >= 0)
            body.explicitinertial = True
            body.mass = 1
            body.inertia = [1, 1, 1]
            body.ipos = [0, 0, 0]
            bodies.append(body)
        for number, owner in enumerate(self._get("jnt_bodyid")):
            kind = mujoco.mjtJoint(int(self._arrays["jnt_type"][number]))
            bodies[owner].add_joint(name=self._name("jnt", number), type=kind, armature=1)
        for number, owner in enumerate(self._get("geom_bodyid")):
            name = self._name("geom", number)
            bodies[owner].add_geom(name=name, size=[1, 1, 1], contype=0, conaffinity=0)
        for number, owner in enumerate(self._get("site_bodyid")):
            bodies[owner].add_site(name=self._name("site", number))
        for owner in self._get("cam_bodyid"):
            bodies[owner].add_camera()
        for owner in self._get("light_bodyid"):
            bodies[owner].add_light()

    def _add_textures(self) -> None:
        for number in range(len(self._get("mat_rgba"))):
            self._spec.add_material(name=str(number))
        widths = self._get("tex_width")
        channels = self._get("tex_nchannel") or [3] * len(widths)
        for number, height in enumerate(self._get("tex_height")):
            texture = self._spec.add_texture(name=str(number), type=mujoco.mjtTexture.mjTEXTURE_2D)
            texture.width = widths[number]
            texture.height = height
            texture.nchannel = channels[number]
            texture.data = bytes(widths[number] * height * channels[number])

    def _add_meshes(self) -> None:
        sizes = zip(self._get("hfield_nrow"), self._get("hfield_ncol"), strict=True)
        for number, (rows, columns) in enumerate(sizes):
            heights = np.zeros(rows * columns)
            self._spec.add_hfield(
                name=str(number), nrow=rows, ncol=columns, size=[1, 1, 1, 1], userdata=heights
            )
        for number, texcoords in enumerate(self._get("mesh_texcoordnum")):
            mesh = self._spec.add_mesh(name=str(number))
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which needs no volume
            mesh.uservert = self._part_of_mesh(number, "vert", "vert")
            mesh.usernormal = self._part_of_mesh(number, "normal", "normal")
            mesh.userface = self._part_of_mesh(number, "face", "face")
            mesh.userfacenormal = self._part_of_mesh(number, "facenormal", "face")
            if texcoords:
                mesh.usertexcoord = self._part_of_mesh(number, "texcoord", "texcoord")
                mesh.userfacetexcoord = self._part_of_mesh(number, "facetexcoord", "face")

    def _part_of_mesh(self, number: int, name: str, counted_as: str) -> Any:
        start = self._arrays[f"mesh_{counted_as}adr"][number]
        count = self._arrays[f"mesh_{counted_as}num"][number]
        return self._arrays[f"mesh_{name}"][start : start + count].ravel().tolist()

    def _add_tendons(self) -> None:
        kinds = self._get("wrap_type")
        targets = self._get("wrap_objid")
        for start, count in zip(self._get("tendon_adr"), self._get("tendon_num"), strict=True):
            tendon = self._spec.add_tendon()
            for number in range(start, start + count):
                kind = mujoco.mjtWrap(kinds[number]).name
                if kind == "mjWRAP_JOINT":
                    tendon.wrap_joint(self._name("jnt", targets[number]), 1)
                elif kind == "mjWRAP_SITE":
                    tendon.wrap_site(self._name("site", targets[number]))
                elif kind == "mjWRAP_PULLEY":
                    tendon.wrap_pulley(1)
                elif kind in ("mjWRAP_SPHERE", "mjWRAP_CYLINDER"):
                    tendon.wrap_geom(self._name("geom", targets[number]), "")
                else:
                    raise ValueError("a tendon wraps around something of an unknown kind")
