"""A picture with its boxes and masks, which can be zoomed and moved with the mouse or the keyboard."""

from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from workbench_ui import theme
from workbench_ui.widgets.picture_marks import Marks, draw_marks

ZOOM_STEP, _MOST_ZOOM, _KEY_STEP = 1.4, 64.0, 40
_ARROWS = {Qt.Key.Key_Left: (1, 0), Qt.Key.Key_Right: (-1, 0), Qt.Key.Key_Up: (0, 1), Qt.Key.Key_Down: (0, -1)}
_NO_MARKS = Marks()


class PictureView(QWidget):
    """The wheel, + and - zoom. Dragging and the arrow keys move the picture. 0 or a double click fits it."""

    # The zoom, and the point of the picture in the middle of the view as shares of its size.
    moved = Signal(float, QPointF)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(96, 72)
        self.picture, self.marks = QImage(), _NO_MARKS
        self.zoom, self._centre = 1.0, QPointF(0.5, 0.5)
        self._grabbed = QPointF()
        self._reduced = QImage()

    def show_picture(self, picture: QImage, marks: Marks = _NO_MARKS) -> None:
        """The zoom stays for as long as the picture is the same."""
        if picture.cacheKey() != self.picture.cacheKey():
            self.picture, self._reduced = picture, QImage()
            self.look_at(1.0, QPointF(0.5, 0.5))
        self.marks = marks
        self.update()

    def move_with(self, other: "PictureView") -> None:
        """From now on, both show the same part of their pictures."""
        self.moved.connect(other.look_at)
        other.moved.connect(self.look_at)

    def look_at(self, zoom: float, centre: QPointF) -> None:
        self.zoom, self._centre = zoom, centre
        self.setCursor(Qt.CursorShape.OpenHandCursor if zoom > 1 else Qt.CursorShape.ArrowCursor)
        self.update()

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        """The point `around`, in the view's coordinates, stays where it is."""
        zoom = min(max(self.zoom * factor, 1), _MOST_ZOOM)
        offset = QPointF() if around is None else around - QRectF(self.rect()).center()
        self._move(zoom, offset * (1 - zoom / self.zoom))

    def fit(self) -> None:
        self._move(1, QPointF())

    @property
    def place(self) -> QRectF:
        """Where the whole picture lies, in the view's coordinates."""
        size, centre = self._size_at(self.zoom), self._within_view(self._centre, self.zoom)
        corner = QRectF(self.rect()).center() - QPointF(centre.x() * size.width(), centre.y() * size.height())
        return QRectF(corner, size)

    def sizeHint(self) -> QSize:
        return QSize(320, 240)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.picture.isNull():
            return
        place = self.place
        with QPainter(self) as painter:
            # A small picture keeps its square pixels, as the network gets them.
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, place.width() < 3 * self.picture.width())
            painter.drawImage(place, self._picture_for(place))
            draw_marks(painter, place, self.marks)
            if self.hasFocus():
                painter.setPen(QColor(theme.colours().accent))
                painter.drawRect(place.intersected(QRectF(self.rect())).adjusted(0, 0, -1, -1))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grabbed = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._move(self.zoom, event.position() - self._grabbed)
        self._grabbed = event.position()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit() if self.zoom > 1 else self.zoom_by(3, event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _ARROWS and self.zoom > 1:
            self._move(self.zoom, QPointF(*_ARROWS[key]) * _KEY_STEP)
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom_by(1 / ZOOM_STEP if key == Qt.Key.Key_Minus else ZOOM_STEP)
        elif key == Qt.Key.Key_0:
            self.fit()
        else:
            super().keyPressEvent(event)

    def _picture_for(self, place: QRectF) -> QImage:
        """Drawing interpolates between four pixels only, so a picture much larger than its place is averaged first."""
        wanted = (place.size() * self.devicePixelRatioF()).toSize()
        if 2 * wanted.width() > self.picture.width() or wanted.isEmpty():
            return self.picture
        if self._reduced.size() != wanted:
            mode = Qt.TransformationMode.SmoothTransformation
            self._reduced = self.picture.scaled(wanted, Qt.AspectRatioMode.IgnoreAspectRatio, mode)
        return self._reduced

    def _size_at(self, zoom: float) -> QSizeF:
        fitted = QSizeF(self.picture.size()).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        return fitted.expandedTo(QSizeF(1, 1)) * zoom

    def _within_view(self, centre: QPointF, zoom: float) -> QPointF:
        size = self._size_at(zoom)
        across, down = min(self.width() / size.width(), 1) / 2, min(self.height() / size.height(), 1) / 2
        return QPointF(min(max(centre.x(), across), 1 - across), min(max(centre.y(), down), 1 - down))

    def _move(self, zoom: float, shift: QPointF) -> None:
        size = self._size_at(zoom)
        centre = self._within_view(self._centre, self.zoom) - QPointF(
            shift.x() / size.width(), shift.y() / size.height()
        )
        self.look_at(zoom, self._within_view(centre, zoom))
        self.moved.emit(self.zoom, self._centre)
